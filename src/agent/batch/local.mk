libagent_a_SOURCES += \
	%D%/batch.c %D%/batch.h \
	%D%/checkout.c \
	%D%/grade.c %D%/grade.h \
	%D%/job.c %D%/job.h \
	%D%/job_command.c \
	%D%/job_grade.c \
	%D%/report.c %D%/report.h \
	%D%/tasks.c %D%/tasks.h \
	%D%/test_log.c %D%/test_log.h \
	%D%/testbed.c

nobase_dist_pkgdata_DATA += \
	data/swe-bench/logs.json \
	data/swe-bench/projects.json \
	data/swe-bench/testbed.sh

nobase_dist_doc_DATA = examples/batch.sbatch
