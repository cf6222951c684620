# It needs only the functions of transfer.h, so a transport's protocol can be tested with it alone.
add_library(responder STATIC responder.c)
target_link_libraries(responder PUBLIC base)

add_library(soft STATIC access.c acks.c backend.c datagrams.c fast_path.c keys.c queues.c zero_copy.c)
target_link_libraries(soft PUBLIC responder core)
set_target_properties(responder soft PROPERTIES C_VISIBILITY_PRESET hidden)
