from superset.config import TALISMAN_CONFIG

# The built pages hold a telemetry pixel and may load fonts; this keeps the browser from asking for them.
TALISMAN_CONFIG["content_security_policy"].update(
    {"img-src": ["'self'", "blob:", "data:"], "font-src": ["'self'", "data:"], "connect-src": ["'self'"]}
)
