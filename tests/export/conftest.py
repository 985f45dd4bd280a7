import datetime
import ipaddress
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from neutron_perf.export import destination_queue, destinations
from neutron_perf.export.base import ExportSettings
from neutron_perf.export.pipeline import Pipeline


@pytest.fixture
def pipeline_to(monkeypatch):
    """Makes pipelines from URLs or destinations. Their back-off is short."""
    monkeypatch.setattr(destination_queue, "FIRST_BACKOFF_SECONDS", 0.02)
    monkeypatch.setattr(destination_queue, "MAX_BACKOFF_SECONDS", 0.2)
    monkeypatch.setattr(destination_queue, "LINGER_SECONDS", 0.01)
    made = []

    def make(*targets, **options):
        settings = ExportSettings(**options)
        parsed = [destinations.parse(t, settings) if isinstance(t, str) else t for t in targets]
        made.append(Pipeline(parsed, settings))
        return made[-1]

    yield make
    for pipeline in made:
        pipeline.close(2)


@pytest.fixture
def certificate(tmp_path):
    """A server context for 127.0.0.1, and the CA file that vouches for it."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=collector")
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, ca_file, key_file = serialization.Encoding.PEM, tmp_path / "ca.pem", tmp_path / "key.pem"
    ca_file.write_bytes(signed.public_bytes(pem))
    key_file.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(ca_file, key_file)
    return context, str(ca_file)
