import re
import subprocess
import sys
from math import nan
from subprocess import CalledProcessError, TimeoutExpired

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.cli import main
from stepwatch.text.quoting import MAX_QUOTE, mask, printable, quote
from support.core import check
from support.logs import OUT_OF_MEMORY, steps, traceback
from support.programs import PATIENCE

# Put together here, so that no scanner takes this file for a leak.
BODY = "Zq7" * 12
TOKENS = [
    *(prefix + BODY for prefix in ("hf_", "ghp_", "gho_", "github_pat_11A_", "glpat-", "wandb_v1_", "nvapi-", "AIza")),
    *(prefix + BODY for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "xoxb-1234-", "ya29.", "1234567890:AA")),
    "AKIA" + "ZQ7X" * 4,
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
]


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:7])
@pytest.mark.parametrize("setting", ["{}", "401 for {} here", "auth='{}'", "user:{}", "(https://x.test/{})"])
def test_a_known_token_is_masked_wherever_it_stands(token, setting):
    assert mask(setting.format(token)) == setting.format("***")


@pytest.mark.parametrize(
    ("setting", "secret"),
    [
        ("cannot reach https://{}@git.test/repo.git", "ada:hunter2"),
        ("postgresql://{}@db:5432/runs", "ada:p@ss@word"),
        ("redis://{}@cache", ":hunter2"),
        ("s3://ada:{}@bucket/key", "wJalr/K7MDENG/bPx"),
        ("GET https://b.test/k?X-Amz-Credential={0}&X-Amz-Expires=60&X-Amz-Signature={0}", "9f8e7d"),
        ("https://a.test/c?sv=2024&sig={}&se=1", "abc%2Bdef"),
        ("POST https://hooks.slack.com/{} failed", "services/T0/B0/xyz"),
        ("'https://discord.com/api/webhooks/{}'", "123/abc"),
        ("unrecognized arguments: slack://{}", "T0/B0/xyz"),
        ("{{'Authorization': 'Bearer {}'}}", "abc.def"),
        ("Authorization: Basic {}", "YTpi"),
        ("authorization={}", "abcdef"),
        ("sent Bearer {} to it", BODY),
        ("WANDB_API_KEY={} python train.py", "0123abcd" * 5),
        ("wandb login --relogin {}", "0123abcd" * 5),
        ("wandb.login(key='{}')", "0123abcd" * 5),
        ("AWS_SECRET_ACCESS_KEY={}", "wJalr/K7MDENG+bPx"),
        ("export SECRET_KEY = {}", "abc"),
        ("password={}", "1234"),
        ("password={} user=ada", "a,b;c)d&e"),
        ("Namespace(hub_token='{}', lr=0.1)", "abcdefgh1"),
        ("connect(password={}, port=1)", "hunter2"),
        ('{{"password": "{}", "port": 1}}', "correct horse's staple"),
        (r'"{{\"api_key\": \"{}\"}}"', "abc"),
        ("password=b'{}'", "abc"),
        ("train.py --hub-token {} --lr 1", "abcdefgh1"),
        ("train.py --api-key={}", "abc"),
        ("Command '['train.py', '--password', '{}']' returned 1", "hunter2"),
        ("x-api-key: {}", "abc"),
        ("Max retries exceeded with url: /services/{} (Caused by", f"T0AAAAAAA/B0BBBBBBB/{BODY}"),
        ("Max retries exceeded with url: /api/v10/webhooks/{} (Caused by", f"123/{BODY}"),
        ("Max retries exceeded with url: /bot{} (Caused by", f"123456789:{BODY}/sendMessage"),
        ("Max retries exceeded with url: /hooks/{} (Caused by", BODY),
        ("Max retries exceeded with url: /hooks/{} (Caused by", "onlylettersinthiskey"),
        ("ValueError: the API key has 41 characters and not 40: {}", "0a1b" * 10 + "c"),
        ("Pool(host='hc-ping.com', port=443): Max retries exceeded with url: /{} (Caused by", "8f6c1d2e-0a1b"),
        ("401, message='Unauthorized', url='http://127.0.0.1:80/webhookb2/{}'", f"a@b/IncomingWebhook/{BODY}/c"),
        ("or return character(s) in header value: '{}'", rf"{BODY}\n"),
        ("httpx.LocalProtocolError: Illegal header value b'{}'", rf"{BODY}\n"),
        ("http.client.InvalidURL: nonnumeric port: '{}@localhost'", "hunter2"),
        ("No connection adapters were found for 'ada:{}@127.0.0.1:1/x'", "hunter2"),
        ('missing "=" after "postgres:/ada:{}@db/x"', "hunter2"),
        ("DRIVER=x;UID=ada;PWD={};PORT=1", "hunter2"),
        ("Command '[b'train', b'--password', b'{}']' returned", "hunter2"),
        ("AuthenticationError: the API key {} is not valid", "0123abcd" * 5),
        ("AuthenticationError: invalid token '{}'", "0123abcd" * 5),
        ('os.environ["WANDB_API_KEY"] = "{}"', "0123abcd" * 5),
        ('os.environ.setdefault("WANDB_API_KEY", "{}")', "0123abcd" * 5),
        ('wandb.login(relogin=True, key="{}")', "too-short"),
        ('login("{}")', "abc"),
        ('smtp.login("ada@x.test", "{}")', "correct horse"),
        ('requests.get(url, auth=(user, "{}"))', "hunter2"),
        ("Command 'echo {} | docker login -u ada --password-stdin' returned", "hunter2"),
        ("Command 'echo \"{}\" | sudo -S true' returned", "hunter2"),
        ("['train', '--db-pass', '{}', '--two-pass', 'yes']", "hunter2"),
        ("['train', '-password', '{0}', '--pass', '{0}']", "hunter2"),
        ("DB_PASS={} forward_pass=0.3", "hunter2"),
        ("environ({{'KAGGLE_KEY': '{}', 'PWD': '/home/ada'}})", "abc"),
        ("[PosixPath('/bin/curl'), '-o', PosixPath('/a'), '-u', '{}']", "ada:hunter2"),
        (r'"[\"wandb\", \"login\", \"{}\"]"', "0123abcd" * 5),
        (r"""['sh', '-c', 'docker login -p \'{}\' -u "ada"']""", "correct horse"),
        ("AccountKey={}", "abc+def=="),
        ("-----BEGIN RSA PRIVATE KEY-----{}", r"\nMIIEow abc"),
    ],
)
def test_a_secret_is_known_by_its_place(setting, secret):
    assert mask(setting.format(secret)) == setting.format("***")


@pytest.mark.parametrize(
    "line",
    [
        "step 10 | loss 1.5 | tokens=1048576 | tokens/s: 41000 | ms/token: 12.5 | loss_per_token=0.00123456",
        "time per token: 1.234567e-05s",
        "pad_token='<pad>', eos_token=<|endoftext|>, cls_token: [CLS], unk_token=AddedToken('<unk>')",
        "SyntaxError: unexpected token: foo",
        "hub_token=None, use_auth_token=True, password=None)",
        "train.py --use-auth-token --lr 0.1 --text-key caption --max-tokens 4096",
        "in hf_hub_download_with_retries: /cache/hf_transformers_cache_v2/model",
        "runs/sk-learn-baseline-experiment-12/task-0123456789abcdef0123",
        "TypeError: incompatible function signature: forward(x)",
        "KeyError: missing key: model.layers.0.weight",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b on GPU-8f6c1d2e-0a1b-4c3d-9e8f-123456789abc",
        "tcp://node1:29500/run@2 and https://x.test/pkg@1.2 and ada@node1:/data",
        "docker run -p 8080:80 lab/train:v2@sha256:3f786850e387550fdab836ed7e6dc881de23001b",
        "Command '['mysql', '-p', 'runs', '-P', '3306']' returned non-zero exit status 1.",
        "Command '['wandb', 'login']' returned non-zero exit status 1.",
        "Command 'wandb login --relogin' returned non-zero exit status 1.",
        "UsageError: not logged in. Run `wandb login` first, or use wandb login to do so",
        "Error: wandb login failed",
        "mysql -h db runs && mkdir -pv out | curl -o x https://x.test; python -u train.py",
        'os.system(f"wandb login {key}; docker login -p $PASSWORD")',
        'File "/env/mmengine/hooks/checkpoint_hook.py", line 3, in /srv/services/TRAIN/run1/main.py',
        "git config user.name ada; aws configure set region eu-west-1",
        "best acc:0.91@epoch3/10 of run lab/bert/3k9x2m1q with shape [8, 512, 768]; PWD=/home/ada",
        "ValueError: API key must have 40+ characters, has 30.",
        "eos_token='endoftext' --pad-token padding_id, next_token=tensor([1]), special token: <|im_start|>assistant",
        "OSError: pass `token=<your_token>` or set GOOGLE_APPLICATION_CREDENTIALS=/etc/key.json",
        "['train.py', '--tokenizer', 'meta-llama/Llama-3.1-8B', '--max_tokens', '4096', 'max_new_tokens=128']",
        "Command '['wandb', 'login', '']' returned non-zero exit status 1.",
        "Basic configuration_of_the_trainer was loaded",
    ],
)
def test_what_trainers_print_is_left_alone(line):
    assert mask(line) == line


COMMANDS = [
    *("wandb login {}", "/env/bin/wandb login --relogin --host https://w.test {}", "python -m wandb login {} --verify"),
    *("huggingface-cli login --token {}", "hf auth login --token={}", "docker login -u ada -p {} r.test"),
    *("mysql -h mysql -u ada -p{} runs", "sshpass -p {} ssh -p 22 node1", "redis-cli -h cache -a {} ping"),
    *("curl -fsS -u {0} --proxy-user {0} https://x.test", "curl -su{} https://x.test", "unzip -P {} data.zip"),
    *("aws configure set aws_secret_access_key {} --profile lab", "mc alias set lab https://s.test ada {}"),
    *("dvc remote modify --local store password {}", "openssl enc -d -pass pass:{}", "az login -u ada -p {}"),
]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("secret", ["Pw1", "0123abcd" * 5, "a b,c;d|e@f"])
def test_a_secret_among_a_commands_arguments_is_masked(command, secret):
    def errors(value, quoted):
        words, line = [word.format(value) for word in command.split()], command.format(quoted)
        forms = words, tuple(words), line, ["sh", "-c", line]
        return [str(kind) for form in forms for kind in (CalledProcessError(1, form), TimeoutExpired(form, 5))]

    quoted = "'{}'" if " " in secret else "{}"
    assert list(map(mask, errors(secret, quoted.format(secret)))) == errors("***", quoted.format("***"))


PIECES = [
    *" '\"\\,;=@:/[]()|a1",
    "', '",
    "curl ",
    "'curl",
    "-u",
    "-p",
    "wandb login",
    "password",
    "token",
    "://",
    "echo ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_a_garbled_command_does_not_hide_a_later_token(garble):
    assert BODY not in mask(f"{garble} {TOKENS[0]}")


def test_a_secret_that_the_length_limit_cuts_in_two_does_not_show():
    line = f"token={'a' * 1560} then https://ada:{'hunter2' * 20}@host/"
    assert quote(line) == "token=*** then …"


def test_a_long_line_is_cut_and_says_so():
    assert quote("  " * 2000 + "x" * 100_000) == "x" * (MAX_QUOTE - 1) + "…"


def test_a_findings_evidence_is_masked():
    error = f"ValueError: 401 for https://hub.test/model with {TOKENS[0]}"
    evidence = check(steps(1, 5) + traceback(error)).finding("crash")["evidence"]
    assert "ValueError: 401 for https://hub.test/model with ***" in evidence


@pytest.mark.parametrize("output", [[], ["--json"]], ids=["terminal", "json"])
def test_no_kind_of_finding_lets_a_secret_into_a_report_or_a_page(tmp_path, capsys, output):
    logs = {
        "slowdown": steps(1, 100) + steps(101, 400, 1.2),
        "data_bound": steps(1, 400, 1.0, data=0.7),
        "loss_nonfinite": steps(1, 50) + steps(51, 90, loss=nan),
        "crash": steps(1, 5) + traceback("ValueError: no such run"),
        "gpu_out_of_memory": steps(1, 5) + OUT_OF_MEMORY,
    }
    page = tmp_path / "page.html"
    for kind, text in logs.items():
        (log := tmp_path / f"{kind}.log").write_text(re.sub(r"(step \d+ |Error: )", rf"\1{TOKENS[0]} ", text))
        assert main(["check", str(log), "--html", str(page), *output]) == 1
        for shown in capsys.readouterr().out, page.read_text():
            assert "***" in shown
            assert BODY not in shown


def test_masking_gets_through_text_on_which_a_quadratic_pattern_would_not_end():
    pieces = ["a", "1", "://", "://a", "://a:", "a@", "eyJ-", "eyJ", "sk-", " --", "-", "token='", "token= ", "?", " "]
    pieces += ["curl ", "curl -u '", "'curl', '-u', ", "wandb login -", "login(", "/hooks/", "a:", "token ", "'A"]
    pieces += ["echo a|", "curl a'b\"", "\\'"]
    text = "".join(f"://{piece * (60_000 // len(piece))}\n" for piece in pieces) + "password=x"
    program = "import sys, stepwatch.text.quoting as q; print(q.mask(sys.stdin.read())[-12:])"
    done = subprocess.run([sys.executable, "-c", program], input=text, capture_output=True, text=True, timeout=PATIENCE)
    assert done.stdout == "password=***\n"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\x1b[2Jb\n", r"a\x1b[2Jb\n"),
        ("gol.\u202etxt", r"gol.\u202etxt"),
        ("a\u200bb\ufeff\U000e0041", r"a\u200bb\ufeff\U000e0041"),
        (b"caf\xe9".decode(errors="surrogateescape"), r"caf\xe9"),
        ("实验/é 👩\u200d🔬 می\u200cخواهم", "实验/é 👩\u200d🔬 می\u200cخواهم"),
    ],
)
def test_only_what_cannot_be_seen_is_escaped(text, shown):
    assert printable(text) == shown


@given(st.text(st.characters(), max_size=600))
def test_any_quote_is_one_short_line_of_valid_text(line):
    text = quote(line)
    assert len(text) <= MAX_QUOTE
    assert len(text.encode().decode().splitlines()) <= 1
    assert printable(text) == text
