# It needs only the functions of core/transfer.h, so a transport's protocol can be tested with it alone.
add_library(soft STATIC responder.c)
target_link_libraries(soft PUBLIC base)
set_target_properties(soft PROPERTIES C_VISIBILITY_PRESET hidden)
