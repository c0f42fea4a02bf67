module_LTLIBRARIES = modules/stock.la
modules_stock_la_SOURCES = \
	modules/numbers.h \
	modules/prefix_sum.c \
	modules/radix.c modules/radix.h \
	modules/sort.c \
	modules/stock.c
modules_stock_la_LDFLAGS = $(MODULE_FLAGS)
