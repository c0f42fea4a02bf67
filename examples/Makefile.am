EXTRA_DIST += examples/demo.sh examples/lambda examples/python/client.py \
	examples/python/primes.c examples/python/primes.py examples/scale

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

examples_PROGRAMS += examples/actors/actors
examples_LTLIBRARIES += examples/actors/route.la
examples_actors_actors_SOURCES = examples/actors/main.c examples/actors/route.h
examples_actors_actors_LDADD = libclient/libwsclient.la
examples_actors_route_la_SOURCES = examples/actors/route.c
examples_actors_route_la_LDFLAGS = $(MODULE_FLAGS)

examples_PROGRAMS += examples/anagrams/anagrams
examples_anagrams_anagrams_SOURCES = examples/anagrams/main.cpp
examples_anagrams_anagrams_LDADD = libclient/libwsclient.la

examples_PROGRAMS += examples/cg/cg
examples_LTLIBRARIES += examples/cg/poisson.la
examples_cg_cg_SOURCES = examples/cg/main.c examples/cg/poisson.h
examples_cg_cg_LDADD = libclient/libwsclient.la -lm
examples_cg_poisson_la_SOURCES = examples/cg/poisson.c
examples_cg_poisson_la_LDFLAGS = $(MODULE_FLAGS)

examples_PROGRAMS += examples/graph/graph
examples_LTLIBRARIES += examples/graph/moments.la
examples_graph_graph_SOURCES = examples/graph/main.c
examples_graph_graph_LDADD = libclient/libwsclient.la
examples_graph_moments_la_SOURCES = examples/graph/moments.c
examples_graph_moments_la_LDFLAGS = $(MODULE_FLAGS)
examples_graph_moments_la_LIBADD = -lm

examples_PROGRAMS += examples/wsfreq/wsfreq
examples_LTLIBRARIES += examples/wsfreq/words.la
examples_wsfreq_wsfreq_SOURCES = examples/wsfreq/main.c examples/wsfreq/word.h
examples_wsfreq_wsfreq_LDADD = libclient/libwsclient.la
examples_wsfreq_words_la_SOURCES = examples/wsfreq/words.c
examples_wsfreq_words_la_LDFLAGS = $(MODULE_FLAGS)

if OPENMP
examples_PROGRAMS += examples/heat/heat-openmp
examples_heat_heat_openmp_SOURCES = $(HEAT) examples/heat/plates_openmp.c
examples_heat_heat_openmp_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
examples_heat_heat_openmp_LDADD = $(PNG_LIBS)

if MPI
ZOOM = examples/mpi/band.h examples/mpi/main.c
examples_PROGRAMS += examples/mpi/zoom examples/mpi/zoom-openmp
examples_LTLIBRARIES += examples/mpi/band.la
examples_mpi_zoom_SOURCES = $(ZOOM) examples/mpi/pool_wsd.c
examples_mpi_zoom_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
examples_mpi_zoom_LDADD = libclient/libwsclient.la $(MPI_LIBS)
examples_mpi_zoom_openmp_SOURCES = $(ZOOM) examples/mpi/pool_openmp.c
examples_mpi_zoom_openmp_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS) $(OPENMP_CFLAGS)
examples_mpi_zoom_openmp_LDADD = $(MPI_LIBS)
examples_mpi_band_la_SOURCES = examples/mpi/band.c examples/mpi/band.h
examples_mpi_band_la_LDFLAGS = $(MODULE_FLAGS)
endif
endif
endif
