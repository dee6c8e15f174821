libreview_a_SOURCES += \
	%D%/apply.c \
	%D%/diff.c \
	%D%/merge_text.c \
	%D%/options.c %D%/options.h \
	%D%/restore.c \
	%D%/status.c

dist_man_MANS += man/cordon-apply.1 man/cordon-diff.1 man/cordon-restore.1 \
	man/cordon-status.1

include src/review/apply/local.mk
include src/review/changes/local.mk
include src/review/commits/local.mk
include src/review/show/local.mk
include src/review/transfer/local.mk
