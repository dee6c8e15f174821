libhost_a_SOURCES += \
	%D%/guest.c %D%/guest.h \
	%D%/seed.c %D%/seed.h

nobase_dist_pkgdata_DATA += \
	policy/aider.json \
	policy/claude.json \
	policy/codex.json \
	policy/guest.json \
	policy/openclaude.json \
	policy/opencode.json

dist_man_MANS += man/cordon-guests.7
