"""A Django REST Framework app in which each user keeps manuals, described by drf-spectacular.

Run it in an empty folder, with a port. It writes each user's token to `tokens.json`.
"""

import json
import sys
from pathlib import Path

import django
from django.conf import settings

settings.configure(
    SECRET_KEY="made-up",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    MEDIA_ROOT=Path("media").absolute(),
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}},
    DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    INSTALLED_APPS=[
        "django.contrib.contenttypes",
        "django.contrib.auth",
        "rest_framework.authtoken",
    ],
    REST_FRAMEWORK={
        "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
        "DEFAULT_AUTHENTICATION_CLASSES": ["rest_framework.authentication.TokenAuthentication"],
        "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    },
    # Without this, drf-spectacular describes a file as a URL.
    SPECTACULAR_SETTINGS={"COMPONENT_SPLIT_REQUEST": True, "SERVE_INCLUDE_SCHEMA": False},
)
django.setup()

# These need the settings.
# ruff: noqa: E402
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection, models
from django.urls import path
from drf_spectacular.views import SpectacularAPIView
from rest_framework import permissions, routers, serializers, viewsets
from rest_framework.authtoken.models import Token


class Manual(models.Model):
    owner = models.ForeignKey(User, models.CASCADE)
    title = models.CharField(max_length=100)
    state = models.CharField(
        max_length=9, choices={"draft": "D", "live": "L"}, null=True, blank=True
    )
    file = models.FileField(null=True, blank=True)
    labels = models.JSONField(default=list, blank=True)
    private = models.BooleanField(default=True)

    class Meta:
        app_label = "manuals"


class AddressSerializer(serializers.Serializer):
    city = serializers.CharField()


class ManualSerializer(serializers.ModelSerializer):
    owner = serializers.StringRelatedField()
    address = AddressSerializer(required=False, write_only=True)

    class Meta:
        model = Manual
        fields = ["id", "owner", "title", "state", "file", "labels", "private", "address"]


class Manuals(viewsets.ModelViewSet):
    queryset, serializer_class = Manual.objects.all(), ManualSerializer

    def filter_queryset(self, queryset):
        return queryset.filter(owner=self.request.user)

    def perform_create(self, serializer):
        serializer.save(owner=self.request.user)


router = routers.SimpleRouter()
router.register("manuals", Manuals)
urlpatterns = [
    *router.urls,
    path("schema/", SpectacularAPIView.as_view()),
    path("private/", SpectacularAPIView.as_view(permission_classes=[permissions.IsAuthenticated])),
]

if __name__ == "__main__":
    call_command("migrate", verbosity=0)
    with connection.schema_editor() as editor:
        editor.create_model(Manual)
    users = [User.objects.create(username=name) for name in ("ann", "bob")]
    tokens = {user.username: Token.objects.create(user=user).key for user in users}
    Path("tokens.json").write_text(json.dumps(tokens))
    call_command("runserver", f"127.0.0.1:{sys.argv[1]}", "--noreload")
