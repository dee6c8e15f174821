noinst_LIBRARIES += libunpack.a
libunpack_a_SOURCES = %D%/stream.c %D%/stream.h %D%/tree.c %D%/tree.h

pkglibexec_PROGRAMS += cordon-unpack
cordon_unpack_SOURCES = %D%/main.c
cordon_unpack_LDADD = libunpack.a $(COMMON_LIBS) $(ARCHIVE_LIBS) $(CRYPTO_LIBS)
