TESTED_ELSEWHERE = {
    "comes-nb reproduce benchmark": "it needs the real data; test_runner joins a user's method",
}
