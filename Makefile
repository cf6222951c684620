# A front for CMake. Each target first installs the packages that it lacks (scripts/packages.txt).
#
#   make          build/lib and build/bin, optimised
#   make demo     Debian's dtest on Dapple
#   make test     all tests: plain, under ASan and UBSan, and under TSan; CTEST_FLAGS='-R NAME' selects
#   make lint     clang-format, clang-tidy and shellcheck
#   make coverage which lines of src/ the tests reach
#   make fuzz     the libFuzzer targets, for a minute; see tests/fuzz/README.md for FUZZ_FLAGS
#   make bench    Dapple beside other libraries
#   make install  into PREFIX, and its LIBDIR; DESTDIR stages it. `make uninstall` undoes the last one
#   make deb      Debian packages, in build-deb
#   make dist     a tarball that runs on glibc 2.17 and later, in build-dist; it needs micromamba
#   make rpm      packages of the same files, in build-dist
#   make test-aarch64, make test-kernel KERNEL=FILE    the suite in an emulator; see tests/README.md
#   make clean
#
# VERBS=OFF leaves out the providers for RDMA devices, and so needs no rdma-core. OFI=OFF leaves out that for libfabric.

export CMAKE_GENERATOR ?= Ninja
PREFIX ?= /usr/local
LIBDIR ?= lib
VERBS ?= ON
OFI ?= $(VERBS)
BUILD ?= build
TEST_JOBS ?= 3
ASAN = address,undefined
FUZZ = $(ASAN),fuzzer-no-link
RESULTS = build/results.xml build-asan/results.xml build-tsan/results.xml

# $(call configure_tests,TREE,SANITIZERS)
configure_tests = cmake -S . -B $1 --log-level=WARNING -DDAPPLE_TESTS=ON -DDAPPLE_VERBS=ON -DDAPPLE_OFI=ON -DDAPPLE_SANITIZE=$2
build_tests = $(call configure_tests,$1,$2) && cmake --build $1
run_tests = env -u DAPPLE_IA -u DAT_OVERRIDE -u LD_LIBRARY_PATH \
	ctest --test-dir $1 --output-on-failure --timeout 600 --parallel $(TEST_JOBS) $(CTEST_FLAGS) \
	--output-junit results.xml --test-output-size-passed 100000000

.PHONY: all demo test lint coverage fuzz bench install uninstall deb dist rpm test-aarch64 test-kernel clean
.NOTPARALLEL:

all:
	@scripts/install-packages build $(if $(filter OFF,$(VERBS)),,verbs) $(if $(filter OFF,$(OFI)),,ofi)
	cmake -S . -B $(BUILD) --log-level=WARNING -DDAPPLE_VERBS=$(VERBS) -DDAPPLE_OFI=$(OFI) -DCMAKE_INSTALL_LIBDIR:STRING=$(LIBDIR)
	cmake --build $(BUILD)

demo: all
	@scripts/install-packages demo
	@scripts/demo $(BUILD)/lib

test:
	@scripts/install-packages build verbs ofi demo deb dist rpm test
	$(call build_tests,build,)
	$(call build_tests,build-asan,$(ASAN))
	$(call build_tests,build-tsan,thread)
	rm -f $(RESULTS)
	$(call run_tests,build)
	$(call run_tests,build-asan)
	$(call run_tests,build-tsan)
	tests/check-skips $(RESULTS)

lint:
	@scripts/install-packages build verbs ofi demo test lint
	$(call configure_tests,build-lint,)
	scripts/lint build-lint

coverage:
	@scripts/install-packages build verbs ofi demo test coverage
	$(call configure_tests,build-coverage,) -DCMAKE_BUILD_TYPE=Debug -DDAPPLE_COVERAGE=ON
	cmake --build build-coverage
	scripts/coverage build-coverage

fuzz:
	@scripts/install-packages build verbs ofi fuzz
	CC=clang CFLAGS=-Wno-unknown-warning-option $(call configure_tests,build-fuzz,$(FUZZ))
	cmake --build build-fuzz --target fuzzer
	tests/fuzz/run build-fuzz $(FUZZ_FLAGS)

bench: all
	@scripts/install-packages bench
	cmake --build $(BUILD) --target contained
	bench/run

# The prefix as the user meant it: not every shell expands the ~ in PREFIX=~/folder.
prefix = $(shell realpath -ms -- "$(patsubst ~/%,$(HOME)/%,$(PREFIX))")
refresh_loader = if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ]; then PATH=$$PATH:/sbin ldconfig; fi

install: all
	@rm -f $(BUILD)/install_manifest.txt # It may be root's.
	DESTDIR="$(DESTDIR)" cmake --install $(BUILD) --prefix "$(prefix)"
	@$(refresh_loader)

uninstall:
	xargs -a $(BUILD)/install_manifest.txt -d '\n' -I FILE rm -f "$(DESTDIR)FILE"
	@$(refresh_loader)

deb: BUILD = build-deb
deb:
	@scripts/install-packages build verbs ofi deb
	debian/rules clean
	rm -f $(BUILD)/*.deb
	debian/rules binary BUILD=$(BUILD) DESTINATION=$(BUILD)
	debian/rules clean

VERSION = $(shell awk '/^project/ { print $$3 }' CMakeLists.txt)
DIST = dapple-$(VERSION)-$(shell uname -m)

dist rpm: BUILD = build-dist
dist:
	@scripts/install-packages dist
	rm -rf $(BUILD)/stage
	scripts/install-portable $(BUILD) $(abspath $(BUILD))/stage /opt/$(DIST) lib
	tar -C $(BUILD)/stage/opt --owner=0 --group=0 --numeric-owner --mode=go=rX -cJf $(BUILD)/$(DIST).tar.xz $(DIST)
	@echo "Wrote $(BUILD)/$(DIST).tar.xz"

rpm:
	@scripts/install-packages dist rpm
	rm -rf $(BUILD)/stage $(BUILD)/*.rpm
	scripts/install-portable $(BUILD) $(abspath $(BUILD))/stage /usr lib64
	rpmbuild --quiet -bb packaging/dapple.spec --define 'dapple_version $(VERSION)' \
		--define 'stage $(abspath $(BUILD))/stage' --define '_topdir $(abspath $(BUILD))/rpm' \
		--define '_rpmdir $(abspath $(BUILD))' --define '_build_name_fmt %%{NVRA}.rpm'
	@ls $(BUILD)/*.rpm

test-aarch64:
	@scripts/install-packages build test aarch64
	tests/port/aarch64 build-aarch64

test-kernel:
	@scripts/install-packages build verbs test
	$(call build_tests,build,)
	tests/port/boot x86_64 "$(KERNEL)" / build

clean:
	rm -rf build build-asan build-tsan build-lint build-coverage build-fuzz build-deb build-dist build-aarch64
