import regex

# Synthetic values, concatenated at run time so that secret scanners do not report this file.
SECRET_BODY = "Zq7Xw3Vb9Nm2Kd8Ls4Pj6Hg1Tf5Ry0Ue"
SECRETS = {
    "anthropic": f"sk-ant-api03-{SECRET_BODY}",
    "openai": f"sk-proj-{SECRET_BODY}",
    "github": f"ghp_{SECRET_BODY}",
    "slack": f"xoxb-{SECRET_BODY}",
    "stripe": f"sk_live_{SECRET_BODY}",
    "google": f"AIza{SECRET_BODY}abc",
    "jwt": f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIx.{SECRET_BODY}",
    "private key": f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET_BODY}\n{SECRET_BODY}\n-----END RSA PRIVATE KEY-----",
    "truncated private key": f"     1→-----BEGIN OPENSSH PRIVATE KEY-----\n     2→{SECRET_BODY}",
    "url": f"postgres://app:{SECRET_BODY}@db.example.com/app",
    "url with @": f"https://me:p@{SECRET_BODY}@example.com",
    "header": f'curl -H "Authorization: Basic {SECRET_BODY}"',
    "header in code": f"headers = {{'authorization': 'token {SECRET_BODY}'}}",
    "cookie": f"Cookie: session={SECRET_BODY}; theme=dark",
    "environment": f"export AWS_SECRET_ACCESS_KEY={SECRET_BODY}",
    "suffixed": f"SECRET_KEY_BASE={SECRET_BODY}",
    "yaml": f"  db_password: {SECRET_BODY}",
    "json": f'{{"apiKey": "{SECRET_BODY}"}}',
    "escaped json": rf"{{\"client_secret\":\"{SECRET_BODY}\"}}",
    "typed": f'token: str = "{SECRET_BODY}"',
    "quoted with spaces": f"passphrase = 'correct horse {SECRET_BODY}'",
    "after code": f'token = load(password="{SECRET_BODY}")',
    "query": f"https://example.com/?a=1&access_token={SECRET_BODY}",
    "option": f"deploy --api-key {SECRET_BODY}",
    "curl": f"curl -u admin:{SECRET_BODY} example.com",
    "ansi escape": f"ghp_\x1b[31m{SECRET_BODY}\x1b[0m",
    "next line": f'const apiKey =\n  "{SECRET_BODY}"',
    "kubernetes": f"- name: DB_PASSWORD\n  value: {SECRET_BODY}",
    "default": f'os.environ.get("SECRET_KEY", "{SECRET_BODY}")',
    "ambiguous name": f"auth: {{ user: 'me', pass: '{SECRET_BODY}' }}",
    "suffix that starts with a property suffix": f"API_TOKEN_ENVOY={SECRET_BODY}",
    "rust": f'const API_KEY: &str = "{SECRET_BODY}";',
    "grep output": f"k.pem:1:-----BEGIN PRIVATE KEY-----\nk.pem-2-{SECRET_BODY}",
    "custom pattern": f"Project Blue {SECRET_BODY} Heron",
}


def contains_secret(text):
    text = regex.sub(r'"[A-Za-z0-9]{64}"', "", text)  # a random token can contain a substring of SECRET_BODY
    return any(SECRET_BODY[start : start + 4] in text for start in range(len(SECRET_BODY) - 3))
