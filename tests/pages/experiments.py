TESTED_ELSEWHERE = {
    "comes-nb reproduce --jobs 2": "test_notebooks.test_quick_profile runs every notebook",
    "comes-nb reproduce table2 --profile paper ": "test_notebooks holds each table to its runs",
    "papermill": "reproduce makes the same call",
    "from dask_jobqueue": "it needs Slurm; test_runner uses a Dask cluster on this machine",
}
