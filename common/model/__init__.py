"""The canonical model, request and replies, and the HAL's enums and errors."""
