add_library(net STATIC contact.c host.c keepalive.c search.c)
target_link_libraries(net PUBLIC base)
set_target_properties(net PROPERTIES C_VISIBILITY_PRESET hidden)
