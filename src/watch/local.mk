pkglibexec_PROGRAMS += cordon-watch
cordon_watch_LDADD = libcommon.a $(CAP_LIBS)
cordon_watch_SOURCES = \
	%D%/census.c %D%/census.h \
	%D%/disk.c %D%/disk.h \
	%D%/main.c \
	%D%/memory.c %D%/memory.h
