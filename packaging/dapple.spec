# `make rpm` gives this the tree that scripts/install-portable has staged, so the packages suit RHEL 7 and all later.
%global _binary_payload w6.xzdio
%global _build_id_links none
%global debug_package %{nil}
%global __os_install_post %{nil}
# Only the providers for RDMA devices need rdma-core or libfabric, and nobody else is to need the bundled libraries.
%global __requires_exclude ^lib(ibverbs|rdmacm|mlx5|fabric|dapple-)
%global __provides_exclude ^libdapple-

Name: dapple
Version: %{dapple_version}
Release: 1
Summary: uDAPL over shared memory, TCP and RDMA devices - programs
License: BSD-2-Clause
Requires: dapple-libs%{?_isa} = %{version}-%{release}

%description
The dapple command, the proxy daemon mpxyd, the manual and the examples.

%package libs
Summary: uDAPL over shared memory, TCP and RDMA devices - libraries
License: BSD-2-Clause AND BSD-3-Clause AND Apache-2.0 AND MIT AND LGPL-3.0-only AND Zlib
Provides: dapl = 2.1.11, dapl%{?_isa} = 2.1.11, compat-dapl = 1:1.2.20, compat-dapl%{?_isa} = 1:1.2.20
Obsoletes: dapl < 2.1.11, compat-dapl < 1:1.2.20

%description libs
libdat2, libdat and their providers, in the place of dapl and compat-dapl.

%package devel
Summary: uDAPL over shared memory, TCP and RDMA devices - headers
Requires: dapple-libs%{?_isa} = %{version}-%{release}
Provides: dapl-devel = 2.1.11, compat-dapl-devel = 1:1.2.20
Obsoletes: dapl-devel < 2.1.11, compat-dapl-devel < 1:1.2.20
AutoReq: no

%description devel
The headers for DAT 2.0 and 1.2, and the files for pkg-config and CMake.

%install
cp -a "%{stage}/." "%{buildroot}"
cd "%{buildroot}"
rm -r usr/share/modulefiles
mkdir -p usr/share/licenses etc/rdma/compat-dapl
mv usr/share/doc/dapple/licences usr/share/licenses/dapple-libs
cp usr/share/doc/dapple/LICENSE usr/share/licenses/dapple-libs
# The old packages' utilities may have a page of that name.
mv usr/share/man/man5/dat.conf.5 usr/share/man/man5/dat.conf.5dapple
touch etc/dat.conf etc/rdma/dat.conf etc/rdma/compat-dapl/dat.conf

%post libs -p /sbin/ldconfig
%postun libs -p /sbin/ldconfig

%files
/usr/bin/*
/usr/lib/systemd/system/mpxyd.service
/usr/lib/sysusers.d/mpxyd.conf
/usr/share/doc/dapple
/usr/share/man/man*/*

%files libs
/usr/lib64/*.so.*
/usr/share/licenses/dapple-libs
# Owned but never written, so that they stay when the old packages go.
%dir /etc/rdma
%dir /etc/rdma/compat-dapl
%ghost %config(noreplace) /etc/dat.conf
%ghost %config(noreplace) /etc/rdma/dat.conf
%ghost %config(noreplace) /etc/rdma/compat-dapl/dat.conf

%files devel
/usr/include/*
/usr/lib64/*.so
/usr/lib64/cmake/dat2
/usr/lib64/pkgconfig/dat2.pc
