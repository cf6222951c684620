add_executable(limits limits.c ${PROJECT_SOURCE_DIR}/src/cli/bench/partner.c)
add_executable(growth growth.c ${PROJECT_SOURCE_DIR}/src/cli/bench/partner.c)
target_link_libraries(limits private)
target_link_libraries(growth private dat2)
