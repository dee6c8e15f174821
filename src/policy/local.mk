libcordon_a_SOURCES += \
	src/host/options/jail_options.c src/host/options/jail_options.h \
	src/host/policy/config.c src/host/policy/config.h \
	src/host/policy/keys.c src/host/policy/keys.h \
	src/host/policy/kinds.c \
	src/host/policy/policy.c src/host/policy/policy.h \
	src/host/policy/source.c src/host/policy/source.h

cordon_SOURCES += \
	src/cli/policy.c \
	src/cli/policy_report.c src/cli/policy_report.h

nobase_dist_pkgdata_DATA += \
	policy/agent.json policy/base.json policy/default.json policy/limits.json \
	policy/review.json policy/strict.json

dist_man_MANS += man/cordon-policy.1 man/cordon-policy.5
