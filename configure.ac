AC_PREREQ([2.69])
AC_INIT([wsd], [0.1.0])
AC_CONFIG_SRCDIR([proto/wsd.proto])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects -Wall -Wno-portability dist-xz no-dist-gzip])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AC_PROG_LN_S
AC_PROG_SED
AM_PROG_AR
LT_INIT([disable-static])

m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is needed])])
PKG_CHECK_MODULES([PROTOBUF_C], [libprotobuf-c >= 1.3])
PKG_CHECK_MODULES([URING], [liburing >= 2.1])
PKG_CHECK_MODULES([SYSTEMD], [libsystemd])
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.5])
PKG_CHECK_MODULES([INIH], [inih])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([NCURSES], [ncursesw])
AC_CHECK_PROGS([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is needed, from protobuf-c's compiler])])
AC_SEARCH_LIBS([dlopen], [dl])

# Each optional part is built if what it needs is there.
AC_ARG_ENABLE([examples],
  [AS_HELP_STRING([--disable-examples], [build neither the examples nor the tests])],
  [examples=$enableval], [examples=yes])
PKG_CHECK_MODULES([ZLIB], [zlib], [], [examples=no])
PKG_CHECK_MODULES([PNG], [libpng], [], [examples=no])
AM_CONDITIONAL([EXAMPLES], [test $examples = yes])
PKG_CHECK_MODULES([TESTS], [cunit libseccomp nettle], [tests=$examples], [tests=no])
AM_CONDITIONAL([HAVE_TESTS], [test $tests = yes])
PKG_CHECK_MODULES([NETTLE], [nettle], [], [:])
PKG_CHECK_MODULES([MPI], [ompi-c], [mpi=yes], [mpi=no])
AM_CONDITIONAL([MPI], [test $mpi = yes])
AC_OPENMP
AM_CONDITIONAL([OPENMP], [test -n "$OPENMP_CFLAGS"])

AC_ARG_ENABLE([bench],
  [AS_HELP_STRING([--enable-bench], [build the comparison with OpenMP, oneTBB and pthreadpool])],
  [], [enable_bench=no])
AS_IF([test $enable_bench = yes], [
  PKG_CHECK_MODULES([TBB], [tbb nettle])
  AC_CHECK_HEADER([pthreadpool.h], [], [AC_MSG_ERROR([--enable-bench needs pthreadpool])])
  AC_CHECK_PROGS([CLANG], [clang])
  AS_IF([test -z "$CLANG"], [AC_MSG_ERROR([--enable-bench needs clang, for LLVM's OpenMP])])
])
AM_CONDITIONAL([BENCH], [test $enable_bench = yes])

# Under the prefix, where systemd looks for both /usr and /usr/local.
AC_ARG_WITH([systemunitdir],
  [AS_HELP_STRING([--with-systemunitdir=DIR], [system units @<:@PREFIX/lib/systemd/system@:>@])],
  [], [with_systemunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemunitdir], [$with_systemunitdir])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
WARNINGS="-Wall -Wextra -Wshadow -Wformat=2 -Wvla"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

# On x86, gcc would clear each call's small structs with an instruction that is slow to start.
saved_CFLAGS=$CFLAGS
TUNING=-mstringop-strategy=libcall
CFLAGS="$CFLAGS -Werror $TUNING"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM()], [], [TUNING=])
CFLAGS=$saved_CFLAGS
AC_SUBST([TUNING])

# Outside /usr, a program built through pkg-config has to be told where the library is.
AS_IF([test "$prefix" != /usr], [PC_RPATH='-Wl,-rpath,${libdir}'])
AC_SUBST([PC_RPATH])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
AC_MSG_NOTICE([examples: $examples, tests: $tests, bench: $enable_bench])
