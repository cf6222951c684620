# A static OpenSSL is Dapple's alone. Red Hat has only a shared one.
find_package(Threads REQUIRED)
find_library(DAPPLE_LIBCRYPTO NAMES libcrypto.a crypto DOC "OpenSSL's libcrypto, best the static one")
find_path(DAPPLE_OPENSSL_HEADERS openssl/evp.h DOC "The folder that holds its openssl/evp.h")
if(NOT DAPPLE_LIBCRYPTO OR NOT DAPPLE_OPENSSL_HEADERS)
	message(FATAL_ERROR "Dapple needs OpenSSL 1.1.1 or later: install libssl-dev or openssl-devel")
endif()

add_library(dapple_crypto SHARED openssl.c secret.c)
target_include_directories(dapple_crypto SYSTEM PRIVATE ${DAPPLE_OPENSSL_HEADERS})
target_link_libraries(dapple_crypto PRIVATE base ${DAPPLE_LIBCRYPTO} Threads::Threads ${CMAKE_DL_LIBS})
if(DAPPLE_LIBCRYPTO MATCHES "\\.a$")
	target_compile_definitions(dapple_crypto PRIVATE OPENSSL_IS_OURS)
endif()
# nodelete: OpenSSL has threads call it as they end. now: binding later would leave registers on the stack.
target_link_options(dapple_crypto PRIVATE
	LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/crypto.map LINKER:-z,nodelete,-z,now)
set_target_properties(dapple_crypto PROPERTIES
	OUTPUT_NAME dapple-crypto
	SOVERSION 2
	LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/crypto.map)
