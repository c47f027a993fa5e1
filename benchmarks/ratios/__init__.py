"""nnhal's speed as ratios to baselines that run in turns with it. See docs/performance.md."""
