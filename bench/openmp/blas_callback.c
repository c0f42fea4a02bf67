/* A callback for OpenBLAS's threads, which runs the jobs of a call as one OpenMP team. */
#include <stddef.h>

typedef void blas_job(int number, void *job, int data);

void run_blas_jobs(int waits, blas_job *run, int count, size_t job_size, char *jobs, int data);

void run_blas_jobs(int waits, blas_job *run, int count, size_t job_size, char *jobs, int data)
{
    (void)waits;
#pragma omp parallel for num_threads(count) schedule(static, 1)
    for (int i = 0; i < count; i++)
        run(i, jobs + (size_t)i * job_size, data);
}
