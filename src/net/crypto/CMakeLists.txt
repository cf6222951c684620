# A static OpenSSL is Dapple's alone. Red Hat has only a shared one.
find_package(Threads REQUIRED)
find_library(DAPPLE_LIBCRYPTO NAMES libcrypto.a crypto DOC "OpenSSL's libcrypto, best the static one")
find_path(DAPPLE_OPENSSL_HEADERS openssl/evp.h DOC "The folder that holds its openssl/evp.h")
if(NOT DAPPLE_LIBCRYPTO OR NOT DAPPLE_OPENSSL_HEADERS)
	message(FATAL_ERROR "Dapple needs OpenSSL 1.1.1 or later: install libssl-dev or openssl-devel")
endif()

add_library(dapple_crypto SHARED gcm.c openssl.c secret.c)
target_include_directories(dapple_crypto SYSTEM PRIVATE ${DAPPLE_OPENSSL_HEADERS})
target_link_libraries(dapple_crypto PRIVATE base ${DAPPLE_LIBCRYPTO} Threads::Threads ${CMAKE_DL_LIBS})
if(DAPPLE_LIBCRYPTO MATCHES "\\.a$")
	target_compile_definitions(dapple_crypto PRIVATE OPENSSL_IS_OURS)
endif()

# Only from beside that OpenSSL, so that it suits the same system.
get_filename_component(folder ${DAPPLE_LIBCRYPTO} DIRECTORY)
find_library(DAPPLE_IPSEC_MB libIPSec_MB.a PATHS ${folder} NO_DEFAULT_PATH DOC "Intel's faster AES-GCM, or OFF")
if(DAPPLE_IPSEC_MB)
	target_sources(dapple_crypto PRIVATE ipsec_mb.c)
	target_compile_definitions(dapple_crypto PRIVATE HAVE_IPSEC_MB)
	target_link_libraries(dapple_crypto PRIVATE ${DAPPLE_IPSEC_MB})
endif()

# nodelete: OpenSSL has threads call it as they end. now: binding later would leave registers on the stack.
target_link_options(dapple_crypto PRIVATE
	LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/crypto.map LINKER:-z,nodelete,-z,now)
set_target_properties(dapple_crypto PROPERTIES
	OUTPUT_NAME dapple-crypto
	SOVERSION 2
	LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/crypto.map)
