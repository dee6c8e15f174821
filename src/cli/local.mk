cordon_SOURCES += \
	%D%/detach.c %D%/detach.h \
	%D%/discard.c \
	%D%/doctor.c %D%/doctor.h \
	%D%/doctor_apparmor.c \
	%D%/doctor_jail.c \
	%D%/doctor_parsers.c \
	%D%/foreground.c %D%/foreground.h \
	%D%/fork.c \
	%D%/gc.c \
	%D%/guest.c %D%/guest.h \
	%D%/list.c \
	%D%/log.c \
	%D%/log_network.c %D%/log_network.h \
	%D%/main.c \
	%D%/policy.c \
	%D%/policy_report.c %D%/policy_report.h \
	%D%/rollback.c \
	%D%/run.c \
	%D%/running.c %D%/running.h \
	%D%/shell.c \
	%D%/snapshot.c \
	%D%/trust.c

dist_man_MANS += man/cordon.1
dist_man_MANS += \
	man/cordon-discard.1 \
	man/cordon-doctor.1 \
	man/cordon-fork.1 \
	man/cordon-gc.1 \
	man/cordon-list.1 \
	man/cordon-log.1 \
	man/cordon-policy.1 \
	man/cordon-ps.1 \
	man/cordon-rollback.1 \
	man/cordon-run.1 \
	man/cordon-shell.1 \
	man/cordon-snapshot.1 \
	man/cordon-stop.1 \
	man/cordon-trust.1

nobase_dist_pkgdata_DATA += data/apparmor.in

# The profile for the installed paths, ready to be copied to /etc/apparmor.d.
apparmordir = $(pkgdatadir)
apparmor_DATA = cordon-apparmor
CLEANFILES += cordon-apparmor
cordon-apparmor: data/apparmor.in Makefile
	$(AM_V_GEN)sed 's|[@]bindir@|$(bindir)|; s|[@]pkglibexecdir@|$(pkglibexecdir)|' \
	    $(srcdir)/data/apparmor.in >$@

bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions
fishcompletiondir = $(datadir)/fish/vendor_completions.d
dist_bashcompletion_DATA = data/completions/bash/cordon
dist_zshcompletion_DATA = data/completions/zsh/_cordon
dist_fishcompletion_DATA = data/completions/fish/cordon.fish
