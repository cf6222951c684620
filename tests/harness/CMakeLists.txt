# libbacktrace comes with gcc, and its header lies among gcc's own.
execute_process(COMMAND gcc -print-file-name=include OUTPUT_VARIABLE gcc_headers OUTPUT_STRIP_TRAILING_WHITESPACE)

file(GLOB harness_sources CONFIGURE_DEPENDS *.c)
add_library(suite_harness OBJECT ${harness_sources})
set_source_files_properties(check.c PROPERTIES COMPILE_OPTIONS -idirafter${gcc_headers})
set_source_files_properties(options.c PROPERTIES COMPILE_DEFINITIONS TEST_HOME="${test_home}")
target_link_libraries(suite_harness PUBLIC dat2 cmocka backtrace)
target_link_options(suite_harness INTERFACE LINKER:--export-dynamic-symbol=lock_rules_*)
target_include_directories(suite_harness INTERFACE ..) # For "harness/suite.h".
