"""Sets runs side by side, and tells a change from noise."""
