import pytest
import regex

from sessions.core.redaction import Kind, Redactor
from sessions.core.text import truncate_line
from tests.support.redaction_cases import (
    CONFIGURATION_TEMPLATES,
    GENERATED_VALUE_TEMPLATES,
    ORDINARY_TEXTS,
    PASSWORD_TEMPLATES,
    TABLE_TEMPLATES,
)
from tests.support.secrets import SECRET_BODY, SECRETS, contains_secret

REDACTOR = Redactor([regex.compile(r"Project Blue \w+ Heron")])


@pytest.mark.parametrize("secret", SECRETS.values(), ids=SECRETS)
def test_a_secret_is_masked_at_every_truncation_offset(secret):
    assert not contains_secret(REDACTOR.redact_text(f"before\n{secret}\nafter"))
    assert REDACTOR.redact_text(f"before\n{secret}").startswith("before\n")
    for padding in range(130):
        assert not contains_secret(REDACTOR.redact_line(truncate_line(f"{'x' * padding} {secret} and more"))), padding


def test_a_private_key_without_its_header_is_masked():
    assert not contains_secret(REDACTOR.redact_text(f"{SECRET_BODY}\n-----END EC PRIVATE KEY-----"))


@pytest.mark.parametrize(
    "arguments",
    [
        {"password": SECRET_BODY},
        {"headers": {"Authorization": SECRET_BODY}},
        {"env": [{"name": "API_TOKEN", "value": SECRET_BODY}]},
        {"args": ["login", "--password", SECRET_BODY]},
        {"key": "API_TOKEN", "value": SECRET_BODY},
        {"element": "Password field", "text": SECRET_BODY},
        {"password": f"two words {SECRET_BODY}"},
        {"command": ["docker", "login", "-u", "ci", "-p", SECRET_BODY]},
        {"headers": [["X-Api-Key", SECRET_BODY]]},
        {"kind": "Secret", "data": {"url": SECRET_BODY}},
        {"selector": "#password", "value": SECRET_BODY},
    ],
)
def test_a_tool_argument_is_masked_by_its_name(sandbox, arguments):
    sandbox.create_claude(sandbox.get_recent_time()).add_prompt("Go").add_call("login", arguments)
    sandbox.import_sessions()
    assert not contains_secret(sandbox.create_client("viewer").get("/s/1/?unfold").text)


@pytest.mark.parametrize(
    "text",
    [
        "def login(user, password):\n    raise NotImplementedError",
        "input_tokens: 1200, max_tokens=4096, token_type: bearer",
        "token = get_token(request)",
        "password: str",
        "lib/token.ex:266: token_parts = []",
        "connect(password=password)",
        "API_KEY=${API_KEY}",
        "if password == other:",
        "http://localhost:8000/users/@me",
        "a task-list-with-many-dashes-in-it and sk-learn-is-a-python-library",
        *ORDINARY_TEXTS,
    ],
)
def test_text_without_secrets_is_unchanged(text):
    assert REDACTOR.redact_text(text) == text


@pytest.mark.parametrize(
    "fragment",
    [
        *("sk-", "eyJ", "token", "token=f(", "://a:", "-----BEGIN PRIVATE KEY-----.", "--", "mysql "),
        *("jwt.sign({", "AUTH ", "expect password "),
    ],
)
def test_a_secret_after_repetitive_input_is_masked(fragment):
    assert not contains_secret(REDACTOR.redact_text(fragment * 50_000 + f" password={SECRET_BODY}"))


@pytest.mark.parametrize(
    "name",
    [
        *(f"{kind}Key" for kind in ("api", "access", "private", "signing", "encryption", "master", "license")),
        *("accountKey", "authKey", "clientKey", "passphrase", "secret", "token", "credential", "MY_KEY", "dbPwd"),
        *("db_pass", "db.pwd", "db-auth", "dbPass", "DBPASS"),
    ],
)
def test_a_low_entropy_value_is_masked_for_each_secret_name(name):
    assert Redactor().redact_text(f'{name} = "plain words"') == f'{name} = "[redacted]"'


@pytest.mark.parametrize("password", ["Winterberry47", "marmalade", "p4$s!W0rd#z", SECRET_BODY])
@pytest.mark.parametrize("template", PASSWORD_TEMPLATES.values(), ids=PASSWORD_TEMPLATES)
def test_a_password_is_masked_in_a_text_and_in_its_preview(template, password):
    text = template.replace("@@", password)
    assert REDACTOR.redact_text(text) == template.replace("@@", "[redacted]").replace("\r", "")
    assert password[:4] not in REDACTOR.redact_line(truncate_line(text))


@pytest.mark.parametrize("template", PASSWORD_TEMPLATES.values(), ids=PASSWORD_TEMPLATES)
def test_a_preview_truncated_inside_a_password_omits_its_prefix(template):
    start = truncate_line(template.partition("@@")[0] + "@@", 400).removesuffix("@@")
    assert "Wint" not in REDACTOR.redact_line(f"{start}Winterberry4…")


@pytest.mark.parametrize("value", ["Winterberry47", SECRET_BODY])
@pytest.mark.parametrize("name", TABLE_TEMPLATES | GENERATED_VALUE_TEMPLATES)
def test_a_generated_value_is_masked_in_an_ambiguous_syntax(name, value):
    redacted = REDACTOR.redact_text((TABLE_TEMPLATES | GENERATED_VALUE_TEMPLATES)[name].replace("@@", value))
    assert value[:4] not in redacted
    assert value[-4:] not in redacted


@pytest.mark.parametrize(
    "key",
    [
        *(
            prefix + SECRET_BODY
            for prefix in ("dckr_pat_", "glrt-", "dp.pt.", "pul-", "sntryu_", "hvs.", "bot1234567890:AA")
        ),
        *(prefix + "0a1b2c3d" * 4 for prefix in ("dapi", "SK", "key-", "https://eth.example.com/v3/")),
        "$2b$12$" + SECRET_BODY,
    ],
)
def test_a_key_is_masked_by_its_format_alone(key):
    assert regex.fullmatch(r"use (https://\S+/v3/)?\[redacted\] now", REDACTOR.redact_text(f"use {key} now"))


def test_a_value_longer_than_the_classified_prefix_is_fully_masked():
    assert (
        REDACTOR.redact_text(f'a password={SECRET_BODY * 500} b token="{SECRET_BODY * 500}"')
        == 'a password=[redacted] b token="[redacted]"'
    )


def test_redaction_is_idempotent():
    """A team server redacts pushed text a second time."""
    for template in PASSWORD_TEMPLATES.values():
        redacted = REDACTOR.redact_text(template.replace("@@", SECRET_BODY))
        assert REDACTOR.redact_text(redacted) == redacted


def test_a_finding_has_its_kind_and_a_context_without_other_secrets():
    password, key = REDACTOR.list_findings(f"DB_PASSWORD=marmalade deploy {SECRETS['github']}")
    assert password == (Kind.PASSWORD, "marmalade", "DB_PASSWORD=", " deploy [redacted]")
    assert key == (Kind.PROVIDER_KEY, SECRETS["github"], "DB_PASSWORD=[redacted] deploy ", "")


@pytest.mark.parametrize(
    "password",
    [
        *("mysecretpassword", "supersecret", "super_secret", "TopSecret!", "adminpass", "MyPassword", "new_horizon"),
        *("john.smith", "Blue.Sky", "Summer(2024)", "a,b9Kq!z", "Kq9[aa]z", "TOP_SECRET", "$unshine"),
    ],
)
@pytest.mark.parametrize("template", CONFIGURATION_TEMPLATES.values(), ids=CONFIGURATION_TEMPLATES)
def test_an_unquoted_password_that_parses_as_an_expression_is_masked(template, password):
    text = template.replace("@@", password)
    assert REDACTOR.redact_text(text) == template.replace("@@", "[redacted]").replace("\r", "")
    assert password not in REDACTOR.redact_line(truncate_line(text))


@pytest.mark.parametrize("value", ["new_password", "user.secret", "load(pw)"])
def test_surrounding_lines_determine_whether_a_value_is_code(value):
    assert REDACTOR.redact_text(f"[db]\npassword = {value}") == "[db]\npassword = [redacted]"
    code = f"def connect(user):\n    password = {value}"
    assert REDACTOR.redact_text(code) == code


@pytest.mark.parametrize("template", ["JWT_SECRET: @@", "auth:\n  client_secret: @@", "[api]\napi_key = @@"])
def test_an_unquoted_token_is_masked_in_configuration(template):
    assert REDACTOR.redact_text(template.replace("@@", "super_secret")) == template.replace("@@", "[redacted]")


@pytest.mark.parametrize(
    "password",
    ["WishYouWereHere1", "wish-you-were-here", "Example123!", "Roxxxx99", "TOP_SECRET", "12.03.84", "1984-03-12"],
)
@pytest.mark.parametrize("template", ["DB_PASSWORD=@@", '{"password": "@@"}', "mysql -p'@@'", "redis://:@@@cache"])
def test_a_password_that_resembles_a_placeholder_or_a_date_is_masked(template, password):
    assert REDACTOR.redact_text(template.replace("@@", password)) == template.replace("@@", "[redacted]")


@pytest.mark.parametrize("template", ["DB_PASSWORD='@@'", '{"password": "@@"}', "mysql -p'@@'"])
def test_a_dollar_sign_is_literal_where_variables_are_not_expanded(template):
    assert REDACTOR.redact_text(template.replace("@@", "$unshine")) == template.replace("@@", "[redacted]")
    reference = template.replace("@@", "$DB_PASSWORD")
    assert REDACTOR.redact_text(reference) == reference


def test_an_upper_case_secret_is_masked_unless_it_repeats_the_name():
    assert REDACTOR.redact_text("JWT_SECRET=TOP_SECRET") == "JWT_SECRET=[redacted]"
    assert REDACTOR.redact_text("JWT_SECRET=APP_JWT_SECRET") == "JWT_SECRET=APP_JWT_SECRET"


@pytest.mark.parametrize("passphrase", ["my secret phrase", "secret horse battery"])
@pytest.mark.parametrize("template", ["db:\n  password: @@", "[db]\npassword = @@", '{"password": "@@"}'])
def test_a_passphrase_that_contains_the_word_secret_is_masked(template, passphrase):
    assert REDACTOR.redact_text(template.replace("@@", passphrase)) == template.replace("@@", "[redacted]")


def test_a_dollar_sign_is_literal_in_a_tool_argument():
    assert REDACTOR.redact_content({"password": "$unshine"}) == {"password": "[redacted]"}


@pytest.mark.parametrize("passphrase", ["correct horse battery", "my secret phrase 42"])
@pytest.mark.parametrize("template", ["DB_PASSWORD=@@", "A=1\nDB_PASSWORD=@@\nB=2", "export DB_PASSWORD=@@ # prod"])
def test_a_dotenv_passphrase_is_fully_masked(template, passphrase):
    text, expected = template.replace("@@", passphrase), template.replace("@@", "[redacted]")
    assert REDACTOR.redact_text(text) == expected
    assert REDACTOR.redact_line(truncate_line(text)) == truncate_line(expected)


@pytest.mark.parametrize("command", ["psql", "npm run dev", "python3 app", "./deploy now", "deploy --force"])
def test_a_command_after_an_environment_assignment_is_unchanged(command):
    assert REDACTOR.redact_text(f"DB_PASSWORD=marmalade {command}") == f"DB_PASSWORD=[redacted] {command}"
