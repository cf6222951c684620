# A front for CMake. Each target first installs the packages that it lacks (scripts/packages.txt).
#
#   make          build/lib and build/bin, optimised
#   make demo     Debian's dtest on Dapple
#   make test     all tests: plain, under ASan and UBSan, and under TSan; CTEST_FLAGS='-R NAME' selects
#   make lint     clang-format, clang-tidy and shellcheck
#   make bench    Dapple beside other libraries
#   make clean

export CMAKE_GENERATOR ?= Ninja
ASAN = address,undefined

# $(call configure_tests,TREE,SANITIZERS)
configure_tests = cmake -S . -B $1 --log-level=WARNING -DDAPPLE_TESTS=ON -DDAPPLE_SANITIZE=$2
build_tests = $(call configure_tests,$1,$2) && cmake --build $1
run_tests = env -u DAPPLE_IA -u DAT_OVERRIDE -u LD_LIBRARY_PATH \
	ctest --test-dir $1 --output-on-failure --timeout 600 $(CTEST_FLAGS)

.PHONY: all demo test lint bench clean
.NOTPARALLEL:

all:
	@scripts/install-packages build
	cmake -S . -B build --log-level=WARNING
	cmake --build build

demo: all
	@scripts/install-packages demo
	@scripts/demo build/lib

test:
	@scripts/install-packages build demo test
	$(call build_tests,build,)
	$(call build_tests,build-asan,$(ASAN))
	$(call build_tests,build-tsan,thread)
	$(call run_tests,build)
	$(call run_tests,build-asan)
	$(call run_tests,build-tsan)

lint:
	@scripts/install-packages build demo test lint
	$(call configure_tests,build,)
	scripts/lint build

bench: all
	@scripts/install-packages bench
	bench/run

clean:
	rm -rf build build-asan build-tsan
