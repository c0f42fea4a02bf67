bin_PROGRAMS += wsctl/wsctl
wsctl_wsctl_SOURCES = \
	wsctl/ask.c wsctl/ask.h \
	wsctl/commands.h \
	wsctl/controls.c wsctl/controls.h \
	wsctl/jobs.c \
	wsctl/main.c \
	wsctl/metrics.c \
	wsctl/modules.c \
	wsctl/output.c wsctl/output.h \
	wsctl/screen.c wsctl/screen.h \
	wsctl/set.c \
	wsctl/status.c \
	wsctl/top.c \
	wsctl/trace.c
wsctl_wsctl_LDADD = proto/libproto.la common/base/libbase.la $(JANSSON_LIBS) $(NCURSES_LIBS)

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = wsctl/completion/wsctl
