from hypothesis import given
from hypothesis import strategies as st

from identities.secrets import MASK, Mask

TEXT = st.text('ab"\\\n/é ', max_size=8)


@given(TEXT, TEXT, TEXT)
def test_a_secret_is_masked_wherever_it_lies_in_a_value_and_whatever_json_makes_of_it(before, middle, after):
    mask, secret = Mask(), f"<<<{middle}>>>"
    mask.learn([secret])
    text, masked = before + secret.upper() + after, before + MASK + after
    assert mask.within({"clean": [1, None], "deep": [{"x": text}]}) == {"clean": [1, None], "deep": [{"x": masked}]}
    assert mask.within({text: 1}) == {masked: 1}
    assert mask.within([before, after]) == [before, after]
