libagent_a_SOURCES += \
	%D%/batch.c %D%/batch.h \
	%D%/checkout.c \
	%D%/job.c \
	%D%/report.c %D%/report.h \
	%D%/tasks.c %D%/tasks.h

nobase_dist_doc_DATA = examples/batch.sbatch
