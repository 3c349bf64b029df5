"""The Streamlit pages. They lay out; the figures come from `analysis`."""
