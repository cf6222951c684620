# The protocol alone.
get_target_property(CMAKE_INTERPROCEDURAL_OPTIMIZATION private INTERPROCEDURAL_OPTIMIZATION)
add_executable(noise_test noise_test.c)
target_link_libraries(noise_test private cmocka)
add_test(NAME private-noise COMMAND noise_test)

# Again with OpenSSL's cipher, whichever the library has, and with the shared OpenSSL that Red Hat's users get.
find_library(shared_libcrypto libcrypto.so)
if(shared_libcrypto)
	set(net ${PROJECT_SOURCE_DIR}/src/net)
	add_executable(noise_test_shared noise_test.c ${net}/private/noise.c ${net}/private/record.c
		${net}/crypto/gcm.c ${net}/crypto/openssl.c ${net}/crypto/secret.c)
	target_link_libraries(noise_test_shared base ${shared_libcrypto} cmocka)
	add_test(NAME private-noise-shared COMMAND noise_test_shared)
	add_executable(own_allocator own_allocator.c ${net}/crypto/gcm.c ${net}/crypto/openssl.c
		${net}/crypto/secret.c)
	target_link_libraries(own_allocator base ${shared_libcrypto})
	add_test(NAME private-own-allocator COMMAND own_allocator)
endif()
unset(CMAKE_INTERPROCEDURAL_OPTIMIZATION)

# Through the DAT API, with the test between the two ends.
add_executable(private_test range.c secrets.c strangers.c tampering.c tap.c)
target_compile_definitions(private_test PRIVATE PROVIDER="$<TARGET_FILE:dapple_provider>")
if(DAPPLE_LIBCRYPTO MATCHES "\\.a$")
	target_compile_definitions(private_test PRIVATE OPENSSL_IS_OURS)
endif()
target_link_libraries(private_test network_tools suite_harness dapple_crypto)
set_target_properties(private_test PROPERTIES ENABLE_EXPORTS ON) # As a program with an OpenSSL of its own may.
add_suite_test(private ${PROJECT_SOURCE_DIR}/scripts/isolate $<TARGET_FILE:private_test> dapple-tcp)
