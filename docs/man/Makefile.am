# Each section-3 page covers several names. The others on its NAME line are installed as links.
dist_man_MANS = \
	docs/man/ws_alloc.3 \
	docs/man/ws_args.3 \
	docs/man/ws_completion_fd.3 \
	docs/man/ws_connect.3 \
	docs/man/ws_entry.3 \
	docs/man/ws_fail.3 \
	docs/man/ws_fork.3 \
	docs/man/ws_group.3 \
	docs/man/ws_job.3 \
	docs/man/ws_last_error.3 \
	docs/man/ws_loop.3 \
	docs/man/ws_loop_2d.3 \
	docs/man/ws_parallel.3 \
	docs/man/ws_parallel_for.3 \
	docs/man/ws_parallel_foreach.3 \
	docs/man/ws_range.3 \
	docs/man/ws_resolve.3 \
	docs/man/ws_resolve_local.3 \
	docs/man/ws_result.3 \
	docs/man/ws_slot.3 \
	docs/man/ws_submit.3 \
	docs/man/ws_wait.3 \
	docs/man/wsctl.1 docs/man/wsd.conf.5 docs/man/wsd.8 docs/man/wsrun.1
EXTRA_DIST += docs/man/check.sh

# Prints "page alias" for each link. Automake renames pages by $(transform), so links follow it.
LIST_MAN_LINKS = \
	for file in $(dist_man_MANS); do \
		case $$file in *.3) ;; *) continue ;; esac; \
		page=`basename $$file .3`; \
		installed=`echo $$page | $(SED) '$(transform)'`; \
		for name in `$(SED) -e '1,/^\.SH NAME/d' -e '/\\\\-/{s/\\\\-.*//;q;}' \
				$(srcdir)/$$file | tr , ' '`; do \
			test $$name = $$page || echo $$installed.3 $$name.3; \
		done; \
	done

install-man-links:
	$(LIST_MAN_LINKS) | while read -r page alias; do \
		rm -f "$(DESTDIR)$(man3dir)/$$alias" && \
		(cd "$(DESTDIR)$(man3dir)" && $(LN_S) $$page $$alias) || exit 1; \
	done

uninstall-hook:
	$(LIST_MAN_LINKS) | while read -r page alias; do \
		rm -f "$(DESTDIR)$(man3dir)/$$alias" || exit 1; \
	done
