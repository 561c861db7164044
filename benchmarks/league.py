"""python -m benchmarks.league: every built-in policy on every workload, simulated."""

AZURE_SLICES = {
    "azure-2019": {
        "trace": "azure2019_500fn_8h",
        "from": "1h",
        "duration": "30m",
        "sample": 100,
        "init": "250ms",
    },
    "azure-2021": {"trace": "azure2021/azure2021_head.csv", "init": "250ms"},
}
AZURE_CLUSTER = {"invokers": 4, "memory": "2Gi"}
