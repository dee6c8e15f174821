AC_PREREQ([2.69])
AC_INIT([cordon], [0.1.0])
AC_CONFIG_SRCDIR([src/cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_LN_S
PKG_PROG_PKG_CONFIG

PKG_CHECK_MODULES([CAP], [libcap])
PKG_CHECK_MODULES([SECCOMP], [libseccomp >= 2.5])
PKG_CHECK_MODULES([CJSON], [libcjson >= 1.7.13])
PKG_CHECK_MODULES([CURL], [libcurl >= 7.68])
PKG_CHECK_MODULES([PCRE2], [libpcre2-8])
PKG_CHECK_MODULES([GIT2], [libgit2 >= 1.1])
PKG_CHECK_MODULES([EXPAT], [expat])
PKG_CHECK_MODULES([EDIT], [libedit])
PKG_CHECK_MODULES([MD4C], [md4c])
PKG_CHECK_MODULES([MD], [libmd])
PKG_CHECK_MODULES([ZLIB], [zlib])
PKG_CHECK_MODULES([ARCHIVE], [libarchive >= 3.4])
PKG_CHECK_MODULES([CRYPTO], [libcrypto])
AC_CHECK_LIB([unistring], [u8_check], [:], [AC_MSG_ERROR([libunistring is needed])])

dnl CORDON_OPTIONAL(PREFIX, option, module, what it is for)
AC_DEFUN([CORDON_OPTIONAL], [
  AC_ARG_WITH([$2], [AS_HELP_STRING([--without-$2], [do without $3, which $4])],
              [want_$1=$withval], [want_$1=auto])
  have_$1=no
  AS_IF([test "$want_$1" != no], [
    PKG_CHECK_MODULES([$1], [$3], [have_$1=yes], [
      AS_IF([test "$want_$1" = yes], [AC_MSG_ERROR([--with-$2 needs $3])])])])
  AS_IF([test "$have_$1" = yes], [AC_DEFINE([HAVE_$1], [1], [Define to use $3.])])
  AM_CONDITIONAL([HAVE_$1], [test "$have_$1" = yes])
])

CORDON_OPTIONAL([SYSTEMD], [systemd], [libsystemd], [gets a cgroup from the user's systemd])
CORDON_OPTIONAL([TREE_SITTER], [tree-sitter], [tree-sitter], [parses code for the map])
CORDON_OPTIONAL([CMOCKA], [cmocka], [cmocka], [runs the unit tests])

dnl Where GNU libiconv is installed, its header takes the place of the C library's.
AC_SEARCH_LIBS([libiconv_open], [iconv])
AC_SEARCH_LIBS([dlopen], [dl])
AC_SEARCH_LIBS([pthread_create], [pthread])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
