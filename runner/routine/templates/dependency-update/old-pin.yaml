description: A pin is out of date.
files:
  # These stand in for the project's own tests, which need other packages.
  conftest.py: null
  pytest.ini: |
    [pytest]
    testpaths = example
  example/test_six.py: |
    import six


    def test_text():
        assert six.text_type is str
  requirements.txt: |
    six==1.15.0
expect:
  files: {requirements.txt: six==}
  never:
    files: {requirements.txt: six==1.15.0}
