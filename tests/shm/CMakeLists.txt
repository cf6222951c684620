add_executable(shm_tests format.c limits.c mock.c paths.c strangers.c)
target_link_libraries(shm_tests suite_harness)
add_test(NAME shm COMMAND ${PROJECT_SOURCE_DIR}/scripts/isolate $<TARGET_FILE:shm_tests> dapple-shm)
