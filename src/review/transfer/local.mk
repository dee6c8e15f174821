libreview_a_SOURCES += \
	%D%/archive.c %D%/archive.h \
	%D%/bundle.c %D%/bundle.h \
	%D%/export.c \
	%D%/hidden.c %D%/hidden.h \
	%D%/import.c \
	%D%/task.c %D%/task.h \
	%D%/unpack.c %D%/unpack.h

pkglibexec_PROGRAMS += cordon-transfer
cordon_transfer_SOURCES = %D%/main.c
cordon_transfer_LDADD = $(cordon_review_LDADD) $(ARCHIVE_LIBS)

dist_man_MANS += man/cordon-export.1 man/cordon-import.1
