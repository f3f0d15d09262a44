"""The install and the service are run by tests/test_serving.py and scripts/check_serving.py."""

TESTED_ELSEWHERE = {
    "pip install": "scripts/check_serving.py",
    "uvicorn": "tests/test_serving.py",
    "curl": "tests/test_serving.py",
}
