libhost_a_SOURCES += \
	%D%/config.c %D%/config.h \
	%D%/image_key.c %D%/image_key.h \
	%D%/keys.c %D%/keys.h \
	%D%/kinds.c \
	%D%/network_keys.c %D%/network_keys.h \
	%D%/policy.c %D%/policy.h \
	%D%/project.c %D%/project.h \
	%D%/source.c %D%/source.h

nobase_dist_pkgdata_DATA += \
	data/cordon.schema.json \
	policy/agent.json \
	policy/base.json \
	policy/default.json \
	policy/limits.json \
	policy/review.json \
	policy/strict.json
dist_man_MANS += man/cordon-policy.5
