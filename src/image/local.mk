noinst_LIBRARIES += libimage.a
libimage_a_SOURCES = \
	%D%/manage.c %D%/manage.h \
	%D%/progress.c %D%/progress.h \
	%D%/pull.c %D%/pull.h \
	%D%/writer.c %D%/writer.h \
	%D%/source.c %D%/source.h \
	%D%/unpacker.c %D%/unpacker.h

pkglibexec_PROGRAMS += cordon-image
cordon_image_SOURCES = %D%/main.c
cordon_image_LDADD = libimage.a $(HOST_LIBS) $(CURL_LIBS) $(CRYPTO_LIBS)

dist_man_MANS += man/cordon-image.1

include %D%/fetch/local.mk
