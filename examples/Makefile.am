EXTRA_DIST += examples/demo.sh examples/scale/main.c examples/scale/scale.c

if EXAMPLES
# Each program finds its module beside itself.
examplesdir = $(pkglibexecdir)/examples
examples_PROGRAMS = examples/heat/heat examples/wsgzip/wsgzip
examples_LTLIBRARIES = examples/heat/stencil.la examples/wsgzip/deflate.la

examples_wsgzip_wsgzip_SOURCES = \
	examples/wsgzip/block.h examples/wsgzip/gzip.c examples/wsgzip/gzip.h examples/wsgzip/main.c
examples_wsgzip_wsgzip_LDADD = libclient/libwsclient.la $(ZLIB_LIBS)
examples_wsgzip_deflate_la_SOURCES = examples/wsgzip/block.h examples/wsgzip/deflate.c
examples_wsgzip_deflate_la_LIBADD = $(ZLIB_LIBS)
examples_wsgzip_deflate_la_LDFLAGS = $(MODULE_FLAGS)

HEAT = examples/heat/main.c examples/heat/plates.h examples/heat/stencil.h
examples_heat_heat_SOURCES = $(HEAT) examples/heat/plates_wsd.c
examples_heat_heat_LDADD = libclient/libwsclient.la $(PNG_LIBS)
examples_heat_stencil_la_SOURCES = examples/heat/stencil.c examples/heat/stencil.h
examples_heat_stencil_la_LDFLAGS = $(MODULE_FLAGS)

if OPENMP
examples_PROGRAMS += examples/heat/heat-openmp
examples_heat_heat_openmp_SOURCES = $(HEAT) examples/heat/plates_openmp.c
examples_heat_heat_openmp_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
examples_heat_heat_openmp_LDADD = $(PNG_LIBS)
endif
endif
