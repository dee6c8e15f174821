libcordon_a_SOURCES += \
	src/cli/jail_options.c src/cli/jail_options.h \
	src/policy/config.c src/policy/config.h \
	src/policy/keys.c src/policy/keys.h \
	src/policy/kinds.c \
	src/policy/policy.c src/policy/policy.h \
	src/policy/source.c src/policy/source.h

cordon_SOURCES += \
	src/cli/policy.c \
	src/cli/policy_report.c src/cli/policy_report.h

nobase_dist_pkgdata_DATA += \
	policy/agent.json policy/base.json policy/default.json policy/limits.json \
	policy/review.json policy/strict.json

dist_man_MANS += man/cordon-policy.1 man/cordon-policy.5
