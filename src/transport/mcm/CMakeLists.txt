add_library(mcm STATIC attach.c channel.c mcm.c outbound.c inbound.c)
target_link_libraries(mcm PUBLIC soft relay)
set_target_properties(mcm PROPERTIES C_VISIBILITY_PRESET hidden)
