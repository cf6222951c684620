add_executable(limits limits.c ${PROJECT_SOURCE_DIR}/src/cli/bench/partner.c)
