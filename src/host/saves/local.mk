libhost_a_SOURCES += \
	%D%/arrival.c %D%/arrival.h \
	%D%/batch.c %D%/batch.h \
	%D%/edit.c %D%/edit.h \
	%D%/folders.c %D%/folders.h \
	%D%/saves.c %D%/saves.h

dist_man_MANS += man/cordon-live.7
