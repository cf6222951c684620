# Dapple beside Debian's libdapl-dev and libdapl2. Sanitizers have nothing to add here.
if(DAPPLE_SANITIZE)
	return()
endif()

foreach(name headers languages library)
	add_test(NAME abi-${name} COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}.py)
endforeach()
set_tests_properties(abi-library PROPERTIES ENVIRONMENT
	"NEW_LIBDAT=$<TARGET_FILE:dat2>;OLD_LIBDAT=/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/libdat2.so.2")

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
	add_test(NAME abi-instructions COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/instructions $<TARGET_FILE_DIR:dat2>)
endif()

# languages.py compiles it in every dialect; this gives clang-tidy its flags.
add_library(abi_usage OBJECT usage.c)
