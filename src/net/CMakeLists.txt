add_library(net STATIC contact.c host.c keepalive.c search.c)
target_link_libraries(net PUBLIC base)
set_target_properties(net PROPERTIES C_VISIBILITY_PRESET hidden)

add_subdirectory(crypto)
add_library(private STATIC private/key.c private/noise.c private/record.c)
target_link_libraries(private PUBLIC base dapple_crypto)
set_target_properties(private PROPERTIES C_VISIBILITY_PRESET hidden)
