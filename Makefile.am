# One make for the whole tree. Each folder lists its own files in its Makefile.am.
ACLOCAL_AMFLAGS = -I m4

moduledir = $(pkglibdir)/modules
openmpdir = $(pkglibdir)/openmp
wsincludedir = $(includedir)/ws

AM_CPPFLAGS = -include config.h -I$(srcdir)/proto/include -I$(srcdir)/libclient/include \
	-DBINDIR='"$(bindir)"' -DMODULEDIR='"$(moduledir)"' -DSYSCONFDIR='"$(sysconfdir)"' \
	-DOPENMPDIR='"$(openmpdir)"' \
	$(PROTOBUF_C_CFLAGS) $(URING_CFLAGS) $(SYSTEMD_CFLAGS) $(JANSSON_CFLAGS) \
	$(HWLOC_CFLAGS) $(INIH_CFLAGS) $(filter -I%,$(NCURSES_CFLAGS)) $(ZLIB_CFLAGS) $(PNG_CFLAGS) $(TESTS_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden $(TUNING) $(WARNINGS) -Wmissing-prototypes
AM_CXXFLAGS = -std=c++20 -pthread $(WARNINGS)
MODULE_FLAGS = -module -shared -avoid-version

bin_PROGRAMS =
noinst_LTLIBRARIES =
wsinclude_HEADERS =
TEMPLATES =
CLEANFILES = $(TEMPLATES)
EXTRA_DIST = LICENSE debian run $(TEMPLATES:=.in)
DOCUMENTS = README.md \
	docs/adoption.md docs/architecture.md docs/commands.md docs/guide.md \
	docs/library.md docs/loans.md docs/members.md docs/module-guide.md docs/modules.md \
	docs/operating.md \
	docs/performance.md docs/protocol.md docs/python.md docs/trust.md docs/wsrun.md
nobase_dist_doc_DATA = $(DOCUMENTS) docs/loops.svg
EXTRA_DIST += docs/installed_links.sed

include common/Makefile.am
include proto/Makefile.am
include daemon/Makefile.am
include libclient/Makefile.am
include wsctl/Makefile.am
include wsrun/Makefile.am
include modules/Makefile.am
include systemd/Makefile.am
include docs/man/Makefile.am
include examples/Makefile.am
include bench/Makefile.am
include tests/Makefile.am

$(TEMPLATES): %: %.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) \
		-e 's|@prefix[@]|$(prefix)|' -e 's|@bindir[@]|$(bindir)|' \
		-e 's|@libdir[@]|$(libdir)|' -e 's|@includedir[@]|$(includedir)|' \
		-e 's|@moduledir[@]|$(moduledir)|' -e 's|@PC_RPATH[@]|$(PC_RPATH)|' \
		-e 's|@openmpdir[@]|$(openmpdir)|' -e 's|@VERSION[@]|$(VERSION)|' $< >$@

install-data-hook: install-man-links install-document-links

install-document-links:
	cd '$(DESTDIR)$(docdir)' && $(SED) -i -E -f '$(abs_srcdir)/docs/installed_links.sed' $(DOCUMENTS)
