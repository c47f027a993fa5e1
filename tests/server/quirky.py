"""The few devices that together have every quirk, with none hiding another."""

DEVICES = {
    "gpu": [
        *("sequential-sums", "winograd-6x6", "float-requantization", "table-activations"),
        *("gpu-functions", "flushed-denormals", "relaxed-float16", "cache-reorders-sums"),
        *("cast-to-nearest", "last-of-equals", "dirty-scratch", "undefined-pad-border"),
        *("callback-first", "persistent-deadlines", "fence-survives-loop-timeout"),
        *("spoils-short-outputs", "short-output-without-dimensions", "omits-known-shapes"),
        *("input-only-buffers", "empty-depthwise-refused", "refuses-at-execution"),
    ],
    "terse": [
        *("varying-sums", "winograd-4x4", "single-rounding", "relaxed-float16-sums"),
        *("never-loads-cache", "output-only-buffers", "no-returned-fence", "no-timing"),
        *("no-deadlines", "no-messages", "cautious-support", "needs-an-input"),
        "open-shapes-refused",
    ],
    "bare": [
        *("reversed-sums", "winograd-2x2", "no-caching", "no-device-buffers", "no-local-burst"),
        *("no-control-flow", "no-open-inputs", "refuses-in-callback"),
    ],
    "pairwise": ["pairwise-sums", "never-saves-cache"],
    "fused": ["fused-multiply-add"],
}
