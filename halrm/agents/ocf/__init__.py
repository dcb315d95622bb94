"""`ocf` resources: whatever an OCF resource agent manages."""
